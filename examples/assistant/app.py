"""Signs a person in with Takosumi, and calls the notes server in their name."""

import html
import os
import secrets
from typing import Annotated, Any
from urllib.parse import urlencode

import httpx2
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from fastapi import Cookie, FastAPI, Form, HTTPException
from fastapi.responses import HTMLResponse, RedirectResponse
from mcp import Client as McpClient
from mcp.client.streamable_http import streamable_http_client

from takosumi.client import Client

ISSUER = os.environ["ISSUER"]
OURS = {"client_id": os.environ["CLIENT_ID"], "redirect_uri": os.environ["REDIRECT_URI"]}
# A browser shares cookies between the ports of a host, so each installation names its own.
COOKIE = f"visitor-{OURS['client_id']}"
Visitor = Annotated[str, Cookie(alias=COOKIE)]

app = FastAPI()
signing_in: dict[str, str] = {}
access_tokens: dict[str, str] = {}  # in memory only: a real app keeps them encrypted


@app.get("/login")
def login() -> RedirectResponse:
    state, verifier = secrets.token_urlsafe(), secrets.token_urlsafe(48)
    signing_in[state] = verifier
    query = OURS | {"response_type": "code", "scope": "openid capsules:read", "state": state}
    query |= {
        "code_challenge": create_s256_code_challenge(verifier),
        "code_challenge_method": "S256",
    }
    response = RedirectResponse(f"{ISSUER}/oauth/authorize?{urlencode(query)}")
    response.set_cookie(COOKIE, state, httponly=True, secure=True)
    return response


@app.get("/callback")
def callback(code: str = "", state: str = "", visitor: Visitor = "") -> RedirectResponse:
    if not code or state != visitor or state not in signing_in:
        raise HTTPException(400, "Sign in again.")
    form = OURS | {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": signing_in.pop(state),
    }
    tokens = httpx2.post(f"{ISSUER}/oauth/token", data=form).raise_for_status().json()
    response, session = RedirectResponse("/"), secrets.token_urlsafe()
    access_tokens[session] = tokens["access_token"]
    response.set_cookie(COOKIE, session, httponly=True, secure=True)
    return response


async def call_notes(visitor: str, tool: str, **arguments: str) -> Any:
    token = access_tokens.get(visitor, "none")
    who = httpx2.get(f"{ISSUER}/oauth/userinfo", headers={"Authorization": f"Bearer {token}"})
    if who.status_code != 200:
        raise HTTPException(303, headers={"Location": "/login"})
    # Both are fetched for each call: an old grant must never stand in for a revoked one.
    with Client(ISSUER, token) as takosumi:
        granted = {
            m.key: m for m in takosumi.materializations(who.json()["takosumi"]["capsule_id"])
        }
        if "notes" not in granted:
            raise HTTPException(403, "You may not use the notes, or their server is not ready.")
        minted = takosumi.interface_token(granted["notes"].interface_id, "mcp.invoke")
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {minted.access_token}"}) as http,
        McpClient(streamable_http_client(minted.resource, http_client=http)) as notes,
    ):
        return (await notes.call_tool(tool, arguments)).structured_content["result"]


@app.get("/")
async def show_notes(visitor: Visitor = "") -> HTMLResponse:
    notes = await call_notes(visitor, "list_notes")
    items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
    form = '<input name="text" aria-label="A new note" required> <button>Add</button>'
    return HTMLResponse(f'<h1>Your notes</h1><ul>{items}</ul><form method="post">{form}</form>')


@app.post("/")
async def add_note(text: Annotated[str, Form()], visitor: Visitor = "") -> RedirectResponse:
    await call_notes(visitor, "add_note", text=text)
    return RedirectResponse("/", 303)
