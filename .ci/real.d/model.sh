# The built-in agent on llama.cpp with SmolLM2-135M-Instruct: its framing, a
# context that overflows, files that it refuses, and a restart in mid-answer.
cached llama from_conda 'llama.cpp=*=cpu*'
cached chat-model from_hub chat_model.py HuggingFaceTB/SmolLM2-135M-Instruct
CHATWEIR_CHAT_MODEL=$cache/chat-model/model real_tests '^TestRealLlama' ./agents/openai
