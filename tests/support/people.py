"""People who sign in, each with an HTTP client that keeps cookies as a browser would."""

from uuid import uuid4

import httpx2

PASSWORD = "correct horse battery"


def new_email(domain="example.com"):
    return f"{uuid4().hex[:12]}@{domain}"


def browser(ws):
    return httpx2.Client(base_url=ws.url, headers={"sec-fetch-site": "same-origin"}, timeout=60)


class Person:
    """Accepts an invitation, and is then signed in."""

    def __init__(self, ws, role="editor", email=None, name="Member"):
        self.ws, self.email, self.http = ws, email or new_email(), browser(ws)
        link = ws.api.post("/invitations", {"email": self.email, "role": role})["url"]
        self.http.post(link, json={"name": name, "password": PASSWORD}).raise_for_status()
        self.id = self.http.get("/whoami").json()["user_id"]

    def key(self, role):
        return self.http.post("/keys", json={"name": "mine", "role": role}).raise_for_status().json()["key"]

    def role(self, **headers):
        return self.http.get("/whoami", headers=headers).json().get("role")

    def sign_in(self, password=PASSWORD):
        self.http = browser(self.ws)
        return self.http.post("/sign-in", json={"email": self.email, "password": password})


def role_of(ws, key):
    return ws.http.get("/whoami", headers={"x-api-key": key}).json().get("role")
