# A spoken note through whisper.cpp with whisper-tiny, and into the conversation.
debian espeak-ng
cached whisper from_conda whisper.cpp
cached speech-model from_hub speech_model.py openai/whisper-tiny
CHATWEIR_SPEECH_MODEL=$cache/speech-model/model real_tests '^TestRealWhisper' ./agents/openai
