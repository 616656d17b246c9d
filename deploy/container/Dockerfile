# From the project's root: docker build -f deploy/container/Dockerfile -t rankwise .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --workspace --bin rankwise --bin rankwised

FROM debian:bookworm-slim
RUN useradd --uid 10001 --home-dir /var/lib/rankwise --create-home rankwise
COPY --from=build /source/target/release/rankwise /source/target/release/rankwised /usr/local/bin/
USER 10001
ENV RANKWISE_LISTEN=0.0.0.0:7447 RANKWISE_LOG_FORMAT=json XDG_DATA_HOME=/var/lib
VOLUME /var/lib/rankwise
EXPOSE 7447
ENTRYPOINT ["rankwised"]
