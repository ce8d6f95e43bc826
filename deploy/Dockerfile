# From the top of the repository: docker build -f deploy/Dockerfile -t trimtab:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile lto --locked --package trimtab && cargo xtask plugins
RUN deploy/image-root.sh target/lto/trimtab target/plugins /image

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /image/var/cache/trimtab /var/cache/trimtab
ENV PATH=/bin TRIMTAB_CACHE_DIR=/var/cache/trimtab
USER 65532:65532
ENTRYPOINT ["trimtab"]
