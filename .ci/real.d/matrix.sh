# The Matrix connector on Synapse and on Dendrite.
cached dendrite from_go github.com/matrix-org/dendrite/cmd/dendrite@v0.13.8
cached synapse from_pypi 'matrix-synapse==1.163.*'
real_tests '^TestReal' ./connectors/matrix
