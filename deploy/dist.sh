#!/usr/bin/env bash
# Writes an archive for each platform, the chart package and their checksums to dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
: "${VERSION:?}" "${PLATFORMS:?}" "${HELM:?}"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/dist"

# First, because Helm refuses a version that is not SemVer.
"$HELM" package deploy/helm/berth --version "${VERSION#v}" --app-version "$VERSION" --destination "$stage/dist" >/dev/null

for platform in $PLATFORMS; do
  name=berth_${VERSION#v}_${platform/\//_}
  echo "Building $name"
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -o "$stage/$name/" \
    -ldflags "-s -w -X github.com/berth-k8s/berth/pkg/text/version.version=$VERSION" ./cmd/berth
  cp -R README.md docs deploy/helm/post-renderer "$stage/$name"
  tar -czf "$stage/dist/$name.tar.gz" -C "$stage" "$name"
done

sha256() { if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }
(cd "$stage/dist" && sha256 berth* >checksums.txt)
rm -rf dist
mv "$stage/dist" dist
cat dist/checksums.txt
