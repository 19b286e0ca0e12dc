"""Prints, for each card in a JSON list, whether the SDK accepts its signature under the key at its `jku`."""

import json
import sys

import httpx
import jwt
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import InvalidSignaturesError, create_signature_verifier

verify = create_signature_verifier(
    lambda kid, jku: jwt.PyJWKSet.from_dict(httpx.get(jku, timeout=120).json())[kid],
    ["ES256", "ES384", "EdDSA", "RS256"],
)


def is_signed(card):
    try:
        verify(parse_agent_card(card))
    except InvalidSignaturesError:
        return False
    return True


print(json.dumps([is_signed(card) for card in json.load(sys.stdin)]))
