# From the project's root:
#     docker build -f docker/Dockerfile -t dog_mpi .
#     docker run --rm --shm-size 1g -v "$PWD:/work" --user "$(id -u)" dog_mpi
# BASE is any Debian or Ubuntu image whose python3 is 3.11 or later.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 ca-certificates \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv python3-dev gcc libc6-dev
COPY pyproject.toml setup.py README.md LICENSE /source/
COPY dog_mpi /source/dog_mpi
RUN python3 -m venv /opt/dog_mpi \
    && /opt/dog_mpi/bin/pip install --no-cache-dir "/source[mpich]" \
    && /opt/dog_mpi/bin/python -c "import dog_mpi.kernels._compiled" \
    && /opt/dog_mpi/bin/pip uninstall -y pip \
    && find /opt/dog_mpi -type d -name tests -prune -exec rm -r {} +

FROM python AS runtime
COPY --from=build /opt/dog_mpi /opt/dog_mpi
COPY configs /opt/dog_mpi/configs
RUN useradd --create-home --uid 1000 dog && install -d -o dog /work
ENV PATH=/opt/dog_mpi/bin:$PATH PYTHONSAFEPATH=1
USER dog
WORKDIR /work
CMD ["mpirun", "-n", "64", "python", "-m", "dog_mpi"]

# One host of compose.yaml's cluster. Keys are made when the cluster starts; the image holds none.
FROM runtime AS host
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && install -d -o dog /keys /data \
    && usermod --password '*' dog \
    && printf '%s\n' 'Port 2222' 'IdentityFile /keys/user' 'UserKnownHostsFile /keys/known_hosts' \
        'HostKeyAlias cluster' > /etc/ssh/ssh_config.d/cluster.conf
COPY docker/host.sh /usr/local/bin/host.sh
USER dog
CMD ["host.sh", "serve"]

FROM runtime
