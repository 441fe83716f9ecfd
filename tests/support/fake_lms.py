"""Fakes of each LMS's downloads and uploads, based on its source code or its manual."""

import csv
import html
import io
import re
import zipfile
from collections import defaultdict


def read_zip(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


class FakeMoodle:
    """Follows mod/assign: classes/downloader.php, importziplib.php and importgradeslib.php."""

    def __init__(self, people, groups=None, is_anonymous=False):
        """`people` maps a participant id to a name, and `groups` a group id to (name, ids)."""
        self.people, self.groups, self.is_anonymous = people, groups or {}, is_anonymous

    def get_directory_name(self, lms_id):
        name = html.escape(self.groups[lms_id][0], False) if self.groups else self.people[lms_id]
        name = re.sub(r"""[&<>"`|':\\/]""", "", "Participant" if self.is_anonymous else name)
        return f"{name.replace('_', ' ')}_{lms_id}_assignsubmission_file"

    def build_worksheet(self):
        group_names = {n: name for name, members in self.groups.values() for n in members}
        rows = [["Identifier", "Full name", "Status", "Group", "Grade", "Maximum Grade"]]
        for lms_id, name in self.people.items():
            status = f"Submitted for grading - {lms_id} days late"
            rows.append(
                [f"Participant {lms_id}", name, status, group_names.get(lms_id, ""), "", "10"]
            )
        return [[row[0], *row[2:]] for row in rows] if self.is_anonymous else rows

    def upload_grades(self, path, encoding="UTF-8"):
        rows = csv.DictReader(io.StringIO(path.read_bytes().decode(encoding)))
        grades = {int(row["Identifier"][len("Participant ") :]): row["Grade"] for row in rows}
        return {self.people[lms_id]: float(grade) for lms_id, grade in grades.items() if grade}

    def upload_feedback(self, path):
        received = defaultdict(list)
        for name, data in read_zip(path).items():
            _, lms_id, plugin_type, *_ = name.split("/")[0].split("_")
            assert plugin_type == "assignsubmission"
            members = self.groups.get(int(lms_id), ("", []))[1] if self.groups else [int(lms_id)]
            for member in members:
                received[self.people[member]].append(data.decode())
        return received


def upload_to_canvas(path, attachments):
    """Return (filename, data) by user id, as Canvas's infer_comment_context_from_filename does.

    `attachments` maps (user id, attachment id) to the submitted filename.
    """
    delivered = {}
    for name, data in read_zip(path).items():
        user, attachment = [int(part) for part in name.split("_") if part.isdigit()][:2]
        delivered[user] = attachments[user, attachment], data
    return delivered


def upload_to_blackboard(path):
    """Return the grades in `path` by (username, column id)."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        (row["Username"], title.rpartition("|")[2]): value
        for row in rows
        for title, value in row.items()
        if "|" in title and value
    }


def upload_to_brightspace(path):
    """Return the grades by (key, item). Only key, grade and end-of-line columns are accepted."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[-1] == "End-of-Line Indicator" and all(row[-1] == "#" for row in rows)
    keys = [title for title in header if title in ("OrgDefinedId", "Username")]
    items = [re.fullmatch(r"(.*) Points Grade.*", title)[1] for title in header[len(keys) : -1]]
    return {
        (row[0].lstrip("#"), item): value
        for row in rows
        for item, value in zip(items, row[len(keys) : -1], strict=True)
        if value
    }
