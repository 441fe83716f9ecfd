# %% [markdown]
# **How a lab works.** Write your code where it says `TODO`, run that cell, then run the `check`
# under it. A failing check says where your answer goes wrong, often which term or line is at fault,
# and what it would earn as it stands. Where an exercise sets a cost, the check counts that too. Your
# code is marked by the same check, and again on other data. Each exercise is marked alone, so you can
# skip one and come back.
#
# Keep the name and the arguments of the function that is checked. It must work from those arguments,
# not from the notebook's variables, and must not change them. The rest of its cell is yours to
# rewrite. The experiments carry no marks, so change them freely. Each is a function, so that its
# variables cannot disturb your answers. To answer a written question,
# double-click on *YOUR ANSWER HERE*. A few sentences are enough.

# %% name="authors"
# Your name, and your partner's if you have one, as they stand on the class list.
AUTHORS = ["", ""]

# %% name="setup"
# Run this cell and the next. This one finds the course's kit, the folder labsolvers/.
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

if not find_spec("labsolvers"):
    UNPACKED = "handout/**/labsolvers/__init__.py"  # at any depth, if it was zipped again
    if "google.colab" in sys.modules and not any(Path.cwd().glob(UNPACKED)):
        from google.colab import files

        print("Choose this lab's zip file, as you downloaded it.")
        for upload in files.upload():
            shutil.unpack_archive(upload, "handout", "zip")
    nearby = [path.parent for path in Path.cwd().glob(UNPACKED)]
    nearby += [*Path.cwd().glob("*/labsolvers"), *Path.cwd().parent.glob("labsolvers")]
    if not nearby:
        raise ImportError("Unzip the whole hand-out, and keep this notebook beside labsolvers/.")
    sys.path.insert(0, str(nearby[0].parent))

# %% shared=true
# Tools for the experiments. One thread makes the timings fair.
import matplotlib.pyplot as plt
import pandas as pd
from threadpoolctl import threadpool_limits

from labsolvers import plots
from labsolvers.monitor import quietly
from labsolvers.progress import finished, ready

threadpool_limits(1)
plots.use_style()
