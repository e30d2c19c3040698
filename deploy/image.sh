#!/usr/bin/env bash
# Builds the Dockerfile with buildah, runs the result, and copies it to DESTINATION.
# It needs no daemon and pulls nothing: the builder image is this machine's Go.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${VERSION:?}" "${PLATFORMS:?}" "${DESTINATION:?}"

if ! command -v buildah >/dev/null; then
  echo "buildah is not installed. With Docker, run: docker build --build-arg VERSION=$VERSION ." >&2
  exit 1
fi

# A store of its own leaves the user's images alone. vfs and chroot also work inside a container.
store=$(mktemp -d)
buildah() { command buildah --root "$store/root" --runroot "$store/run" --storage-driver vfs "$@"; }
trap 'buildah rm --all >/dev/null; buildah rmi --all --force >/dev/null; rm -rf "$store"' EXIT
export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}

# The builder image is empty, and Go is mounted into it. Some distributions link parts of GOROOT elsewhere.
volumes=(--volume "$(go env GOMODCACHE):/cache/modules" --volume "$(go env GOCACHE):/cache/build")
for part in go.env bin pkg src; do
  volumes+=(--volume "$(realpath "$(go env GOROOT)/$part"):/usr/local/go/$part:ro")
done
builder=$(buildah from scratch)
buildah config --env PATH=/usr/local/go/bin --env GOROOT=/usr/local/go --env GOPROXY=off --env GOTMPDIR=/cache/build \
  --env GOMODCACHE=/cache/modules --env GOCACHE=/cache/build "$builder"
buildah commit --quiet --rm "$builder" localhost/go >/dev/null

for platform in $PLATFORMS; do
  # Listing the packages downloads their modules.
  GOOS=${platform%/*} GOARCH=${platform#*/} go list -deps ./cmd/berth >/dev/null
  # buildah 1.28 does not set BUILDPLATFORM itself.
  buildah build --pull-never --platform "$platform" --manifest localhost/berth \
    --build-arg BUILDER=localhost/go --build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" --build-arg "VERSION=$VERSION" "${volumes[@]}" .
done

if [[ " $PLATFORMS " == *" linux/$(go env GOHOSTARCH) "* ]]; then
  reported=$(buildah run "$(buildah from --pull-never localhost/berth)" -- /berth version)
  echo "The image says: $reported"
  [[ $reported == *"$VERSION"* ]]
fi

buildah manifest push --quiet --all localhost/berth "$DESTINATION"
echo "Wrote $DESTINATION"
