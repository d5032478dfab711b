# From the top of the repository: docker build --file deploy/container/Dockerfile --tag raftbus .
FROM debian:12-slim AS build
WORKDIR /source
COPY tools/install-packages tools/
RUN tools/install-packages package
COPY . .
RUN make package

FROM debian:12-slim
# Debian 12 has the libraft that raftbus needs in backports alone. The user comes first, to get a fixed id.
RUN --mount=from=build,source=/source/build/package,target=/package \
    useradd --uid 10001 --user-group --home-dir /var/lib/raftbus --shell /usr/sbin/nologin raftbus \
    && install -d -o raftbus -g raftbus -m 0700 /var/lib/raftbus \
    && sed -i 's/bookworm-updates/& bookworm-backports/' /etc/apt/sources.list.d/debian.sources \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates systemd-standalone-sysusers \
        libraft0/bookworm-backports /package/raftbus_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
EXPOSE 443 5671 7671 9671
ENTRYPOINT ["raftbus"]
CMD ["serve", "--config", "/etc/raftbus/raftbus.conf"]
