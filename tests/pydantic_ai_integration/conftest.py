from tests.langchain_integration.conftest import events, no_real_provider, provider, script, server

__all__ = ["events", "no_real_provider", "provider", "script", "server"]
