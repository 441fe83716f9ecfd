"""The information that an LMS encodes in the filenames of a download."""

from dataclasses import dataclass
from datetime import datetime

from autograder.common.names import make_safe_id

MAX_DRAFTS = 5  # more notebooks than this are not from one student


@dataclass(frozen=True)
class Submitter:
    """A student or group, as a download identifies them."""

    name: str
    lms_name: str = ""  # empty for plain files
    lms_id: str = ""
    id_is_login: bool = False  # a login is readable enough to be the student id

    @property
    def key(self) -> tuple[str, str]:
        """The identity that is stable between downloads, even when anonymous grading ends."""
        return self.lms_name, self.lms_id or self.name

    @property
    def preferred_id(self) -> str:
        """The student id to assign, unless it is taken."""
        if self.id_is_login or not self.lms_name:
            return make_safe_id(self.lms_id or self.name)
        return "_".join(filter(None, [make_safe_id(self.name).replace(" ", "_"), self.lms_id]))


@dataclass(frozen=True)
class FilenameMetadata:
    """The fields parsed from the name of one file or directory."""

    submitter: Submitter
    original_filename: str = ""  # as the student named it; empty for a directory
    is_student_file: bool = True  # false for a receipt, or for text typed into the LMS
    is_late: bool | None = None  # None if the LMS does not flag late files
    attachment_id: int = 0
    submitted_at: datetime | None = None  # naive if the LMS states no zone

    @property
    def submission_order(self) -> float:
        """A number that increases with `submitted_at` whatever the course's zone, or 0."""
        return self.submitted_at.timestamp() if self.submitted_at else 0.0
