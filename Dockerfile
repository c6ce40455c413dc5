# docs/containers.md says how to run this image.

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --bin roost && cp target/release/roost /usr/local/bin/

FROM debian:trixie-slim
# The certificates are for TLS to Redis, Kafka and push endpoints. curl is for health checks, and
# brings the OpenSSL and zlib that the binary needs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 0770 /var/lib/roost
COPY --from=build /usr/local/bin/roost /usr/local/bin/
# An app in the group 10001 may use the node's socket.
USER 10001:10001
WORKDIR /var/lib/roost
ENV ROOST_DATA_DIR=/var/lib/roost ROOST_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["roost"]
CMD ["up"]
