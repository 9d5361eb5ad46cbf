"""What is taken out of a message, and what is left in it."""

import pytest

from toolmend._redaction import is_secret_name, redact

PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIE/x+\nswordfish\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "message",
    [
        "X-Api-Key: swordfish was refused",
        "sent Ocp-Apim-Subscription-Key:swordfish",
        "X-Auth-Token: swordfish, Accept: */*",
        "x-functions-key: swordfish",
        "Invalid API key: swordfish",
        "user: ada\npassword: swordfish\nport: 1",
        "secret_key_base: swordfish",
        "[(b'host', b'a'), (b'authorization', b'Basic swordfish')]",
        "Headers([('x-api-key', 'swordfish')])",
        '[["Proxy-Authorization","Basic swordfish"]]',
        "{b'password': b'a swordfish'}",
        "{b'authorization': b'Basic swordfish'}",
        "password=b'swordfish'",
        "password='it\\'s a swordfish'",
        "password='swordfish",
        "password = swordfish",
        "password=sword(swordfish",
        "load(passphrase='a swordfish')",
        "gpg --passphrase swordfish",
        "DB_PASS=swordfish",
        "headers['X-Api-Key'] = 'swordfish'",
        "<wsse:Password>swordfish</wsse:Password>",
        "curl -u ada:swordfish https://example.com",
        "Command '['curl', '--user', 'ada:swordfish']' failed",
        "404 for url: https://hooks.slack.com/services/T0000/B0000/swordfish",
        "{'API_KEY_PROD': 'swordfish'}",
        "GITHUB_TOKEN_2=swordfish",
        f"bad key: {PEM}",
        repr({"pem": PEM}),
        PEM[:55],
    ],
)
def test_a_credential_is_taken_out(message):
    assert "swordfish" in message
    assert "swordfish" not in redact(message)


@pytest.mark.parametrize(
    "message",
    [
        "line 3\n    token = lexer.next_token()\n    ^\nSyntaxError: invalid syntax",
        "token = tokens[0",
        "secret = await vault.read(name)",
        "Parser(token=lexer.peek())",
        "if token == end:",
        "usage: login <token> [-u 1000:1000]",
        "Invalid password: too short",
        "token_ids=[1, 2], TOKEN_FILE=/run/t, max_tokens=5, sort_key=name, bypass=1",
        "missing ['user', 'password', 'email']",
        "-----BEGIN CERTIFICATE-----\nMIIE\n-----END CERTIFICATE-----",
    ],
)
def test_other_text_stays(message):
    assert redact(message) == message


@pytest.mark.parametrize(
    "name",
    [
        "DB_PASS",
        "SECRET_KEY_BASE",
        "API_KEY_PROD",
        "PGPASSWORD",
        "apiKeyProd",
        "GPG_PASSPHRASE",
        "GH_PAT",
    ],
)
def test_a_variables_value_is_taken_out(name, monkeypatch):
    monkeypatch.setenv(name, "swordfish")
    assert redact("no swordfish here") == "no [redacted] here"


@pytest.mark.parametrize(
    "name",
    [
        "PWD",
        "OLDPWD",
        "SSH_AUTH_SOCK",
        "tokenFile",
        "max_tokens",
        "KEYBOARD",
        "LD_PATH",
        "PROXY_BYPASS",
    ],
)
def test_other_names(name):
    assert not is_secret_name(name)
