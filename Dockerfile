ARG BUILDER=golang:1.26

# The compiler runs natively and cross-compiles, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
# The flags are in the environment so that the builder needs no shell.
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    GOFLAGS="-trimpath '-ldflags=-s -w -X github.com/berth-k8s/berth/pkg/text/version.version=$VERSION'"
RUN ["/usr/local/go/bin/go", "build", "-o", "/out/berth", "./cmd/berth"]

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title=berth \
      org.opencontainers.image.source=https://github.com/berth-k8s/berth \
      org.opencontainers.image.version=$VERSION
COPY --from=build /out/berth /berth
USER 65532:65532
EXPOSE 9443 8080
ENTRYPOINT ["/berth"]
