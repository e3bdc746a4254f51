FROM rust:1.91-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package breakerbox-cli

# glibc and the certificate authorities, with no shell or package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/breakerbox /usr/local/bin/breakerbox
# By number, which is how Kubernetes checks runAsNonRoot.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/usr/local/bin/breakerbox"]
CMD ["help", "gateway"]
