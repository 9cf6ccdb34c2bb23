# From the project's root: docker build --file deploy/Dockerfile --tag stepwell .
# This file is untested. The image has no compilers, so deploy to it from outside, with --url.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path host --root /built

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 999 stepwell && useradd --system --uid 999 --gid 999 stepwell \
    && install -d -o stepwell -g stepwell /data
COPY --from=build /built/bin/stepwell /usr/local/bin/
# Kubernetes' `runAsNonRoot` accepts only a number.
USER 999:999
ENV STEPWELL_DATA=/data STEPWELL_LISTEN=0.0.0.0:7230
VOLUME /data
EXPOSE 7230
ENTRYPOINT ["stepwell"]
CMD ["serve"]
