# Imported here, so that it is built once for all packages.
from lms_fixtures import small_template  # noqa: F401
