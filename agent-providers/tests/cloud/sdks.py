"""Sends each request on stdin again through its vendor's SDK, which validates it, to the server in argv."""

import base64
import json
import re
import sys
from urllib.parse import unquote

import anthropic
import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google import genai
from google.oauth2.credentials import Credentials as Token

URL = sys.argv[1]


def gemini(path, body):
    options = {"base_url": URL, "api_version": path.split("/")[1]}
    if "/projects/" in path:
        client = genai.Client(
            vertexai=True, project="p", location="global", credentials=Token("made-up"), http_options=options
        )
    else:
        client = genai.Client(api_key="made-up", http_options=options)
    contents = [genai.types.Content.model_validate_json(json.dumps(turn)) for turn in body.pop("contents")]
    config = {**body.pop("generationConfig"), **body, "automaticFunctionCalling": {"disable": True}}
    config = genai.types.GenerateContentConfig.model_validate(config)
    client.models.generate_content(model=model_in(path), contents=contents, config=config)


def claude(path, body):
    client = anthropic.AnthropicVertex(project_id="p", region="global", access_token="made-up", base_url=URL + "/v1")
    version = {"anthropic_version": body.pop("anthropic_version")}
    client.messages.create(model=model_in(path), extra_body=version, **body)


def bedrock(path, body):
    for message in body["messages"]:
        for source in (block["image"]["source"] for block in message["content"] if "image" in block):
            source["bytes"] = base64.b64decode(source["bytes"])
    client = botocore.session.Session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=URL, aws_access_key_id="KEYID", aws_secret_access_key="made-up"
    )
    client.converse(modelId=unquote(path.split("/")[2]), **body)


def check_signature(path, headers, body):
    names, signature = re.search(r"SignedHeaders=(.*), Signature=(.*)", headers["authorization"]).groups()
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
    request = AWSRequest("POST", URL + path, {name: headers[name] for name in names.split(";")}, body.encode())
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("KEYID", "made-up", "session"), "bedrock", "us-east-1")
    assert signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) == signature


def model_in(path):
    return path.rsplit("/", 1)[1].split(":")[0]


for sent in json.load(sys.stdin):
    path, body = sent["path"], json.loads(sent["body"])
    if path.startswith("/model/"):
        check_signature(path, {name.lower(): value for name, value in sent["headers"]}, sent["body"])
        bedrock(path, body)
    elif "/anthropic/" in path:
        claude(path, body)
    else:
        gemini(path, body)
