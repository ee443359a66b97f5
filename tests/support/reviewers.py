"""Scripted stand-ins for reviewers, who see only what the review routes show."""

import re

import httpx2


def better_quality(pair):
    """For `support.team`: prefer the answer that names the higher quality."""
    left, right = (int(re.search(r"quality (\d+)", pair[side]["outputs"]["answer"])[1]) for side in ("left", "right"))
    return "tie" if left == right else "left" if left > right else "right"


def worse_quality(pair):
    return {"left": "right", "right": "left", "tie": "tie"}[better_quality(pair)]


def queue_of(report):
    return report.review_url.rpartition("/")[2]


class Reviewer:
    def __init__(self, http, queue_id):
        self.http, self.path = http, f"/annotation-queues/{queue_id}"

    @classmethod
    def invited(cls, ws, queue_id, name="scripted reviewer"):
        """A guest, signed in by their invitation link."""
        invitation = ws.api.post(f"/annotation-queues/{queue_id}/invitations", {"name": name})
        http = httpx2.Client(base_url=ws.url, headers={"sec-fetch-site": "same-origin"}, timeout=60, verify=False)
        assert http.get(invitation["url"]).status_code == 303
        guest = cls(http, queue_id)
        guest.invitation = invitation
        return guest

    def take(self, count=1):
        return self.http.post(f"{self.path}/next", params={"count": count}).raise_for_status().json()["items"]

    def see(self, item):
        return self.http.get(f"{self.path}/pairs/{item}").raise_for_status().json()

    def answer(self, item, choice, comment=None):
        return self.http.put(f"{self.path}/pairs/{item}/answer", json={"choice": choice, "comment": comment})

    def undo(self, item):
        return self.http.delete(f"{self.path}/pairs/{item}/answer")

    def skip(self, item):
        self.http.post(f"{self.path}/items/{item}/skip").raise_for_status()

    def work(self, choose, most=10**6, batch=1):
        """Answer until nothing is left, and return the items in order."""
        done = []
        while len(done) < most and (taken := self.take(batch)):
            for item in taken:
                self.answer(item, choose(self.see(item))).raise_for_status()
                done.append(item)
        return done
