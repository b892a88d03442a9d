"""Reads each request on stdin into its vendor's types, offline, and prints how many images those then hold."""

import json
import sys
from collections.abc import Iterable

import anthropic.types
import botocore.session
import google.genai.types
import ollama
import openai.types.chat
import openai.types.responses
from botocore.validate import validate_parameters
from pydantic import TypeAdapter


def plain(value):
    """Pydantic validates an iterable only as it is read."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value


def typed(kind, entries):
    adapter = TypeAdapter(list[kind])
    return plain(adapter.validate_python(entries))


def modelled(kind, entries):
    models = (kind.model_validate_json(json.dumps(entry)) for entry in entries)
    return [model.model_dump(mode="json", by_alias=True, exclude_none=True) for model in models]


def read(path, body):
    if path.endswith("/converse"):
        service = botocore.session.Session().get_service_model("bedrock-runtime")
        validate_parameters({"modelId": "m", **body}, service.operation_model("Converse").input_shape)
        return body["messages"]
    if path.endswith(":generateContent"):
        return modelled(google.genai.types.Content, body["contents"])
    if path.endswith("/messages"):
        return typed(anthropic.types.MessageParam, body["messages"])
    if path.endswith("/responses"):
        return typed(openai.types.responses.ResponseInputItemParam, body["input"])
    if path.endswith("/api/chat"):
        for message in body["messages"]:
            # The SDK's own client wraps them so.
            message["images"] = [{"value": image} for image in message.get("images", [])]
        return modelled(ollama.Message, body["messages"])
    return typed(openai.types.chat.ChatCompletionMessageParam, body["messages"])


for path, body in json.load(sys.stdin):
    # Every PNG begins so in base64.
    print(json.dumps(read(path, body)).count("iVBORw0KGgo"))
