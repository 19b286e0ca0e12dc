# From source, at the top of the repository:
#   docker build -f deploy/Dockerfile -t a2a-sidecar .
# From a Linux binary that is already built:
#   deploy/rootfs.sh target/release/a2a-sidecar target/image
#   docker build -f deploy/Dockerfile --target prebuilt -t a2a-sidecar target/image

FROM scratch AS runtime
LABEL org.opencontainers.image.title="a2a-sidecar" \
      org.opencontainers.image.description="Makes any HTTP agent speak A2A, from a few lines of YAML"
# Loopback, the usual default, cannot be reached from outside a container.
ENV A2A_SIDECAR_LISTEN=0.0.0.0:8011 \
    PATH=/usr/local/bin \
    XDG_STATE_HOME=/var/lib
WORKDIR /etc/a2a-sidecar
USER 65532:65532
EXPOSE 8011
ENTRYPOINT ["a2a-sidecar"]
CMD ["run"]

FROM runtime AS prebuilt
COPY system/ /
COPY --chown=65532:65532 state/ /var/lib/

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked \
    && deploy/rootfs.sh target/release/a2a-sidecar /image

FROM runtime
COPY --from=build /image/system/ /
COPY --from=build --chown=65532:65532 /image/state/ /var/lib/
