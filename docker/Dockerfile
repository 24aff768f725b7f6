# From the repository's root: docker build -f docker/Dockerfile -t settled .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev libcurl4-openssl-dev
WORKDIR /settled
COPY . .
# The first build compiles RocksDB, which is slow. The cache keeps it for the next.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/settled/target \
    cargo build --locked --release --bin settled && cp target/release/settled /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4 libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/settled
COPY --from=build /usr/local/bin/settled /usr/local/bin/settled
USER 10001:10001
ENV SETTLED_DATA_DIR=/var/lib/settled/data
ENV SETTLED_HTTP=0.0.0.0:7070
EXPOSE 7070
ENTRYPOINT ["settled"]
CMD ["run"]
