"""Replies as dicts, and a loop that plays them to a toolbox."""

from tests.support.protocols import PROTOCOLS, Say

PROVIDERS = ["chat", "responses", "anthropic"]


def respond(provider, say, stream=False):
    sent = PROTOCOLS[provider][1](Say(say) if isinstance(say, str) else say, stream)
    return [event for event in sent.events if event != "[DONE]"] if stream else sent.body


def calling(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def play(toolbox, provider, says, history=None):
    """Handles each reply in turn, as the documented loop does. With no provider they are texts."""
    history = [{"role": "user", "content": "?"}] if history is None else history
    outcomes = []
    for say in says:
        response = respond(provider, say) if provider else say
        for item in response["output"] if provider == "responses" else ():
            item["id"] += f"_{len(history)}"  # A history may have each only once.
        outcomes.append(toolbox.handle(response, history))
        history += outcomes[-1].messages
    return outcomes
