# The agent types agui and a2a, against Pydantic AI and the official A2A server for Python.
cached agent-frameworks from_pypi 'pydantic-ai-slim[ag-ui]==2.62.*' 'a2a-sdk[http-server]==1.3.*' uvicorn
real_tests '^TestRealAgent' ./e2e
