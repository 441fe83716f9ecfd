"""Render the marking page as one HTML file, with its scripts and styles inline."""

import json
import secrets
from pathlib import Path

from autograder.marking.models import OfflineData
from autograder.reports.templates import get_template


def render_page(lab: str, offline_data: OfflineData | None = None) -> bytes:
    """Return the page of `lab`. With `offline_data`, the page needs no server."""
    offline_json = json.dumps(offline_data.model_dump() if offline_data else None)
    page = get_template("page.html.j2", Path(__file__).parent).render(
        lab=lab,
        offline_json=offline_json.replace("<", "\\u003c"),  # an answer may contain </script>
        nonce=secrets.token_urlsafe(),
    )
    return page.encode()
