# A Linux on which students' code can be confined. docs/machines.md says how to use it.
FROM python:3.15-slim
RUN apt-get update && apt-get install -y --no-install-recommends libseccomp2 \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml requirements.txt constraints.txt README.md LICENSE /tmp/project/
COPY labsolvers /tmp/project/labsolvers
COPY autograder /tmp/project/autograder
RUN pip install --no-cache-dir --constraint /tmp/project/constraints.txt /tmp/project \
    && rm -r /tmp/project
WORKDIR /courses
CMD ["bash"]
