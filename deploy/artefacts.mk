# Included by the Makefile, and run from the root of the repository.

ARCHITECTURES ?= amd64 arm64
# Where `make image` pushes, as REGISTRY/REPOSITORY:TAG. Without it, the image is only written to bin/image.
IMAGE ?=

IMAGE_BINARIES := $(ARCHITECTURES:%=bin/linux-%/skeg)

.PHONY: image archives vulncheck $(IMAGE_BINARIES)

image: $(IMAGE_BINARIES)
	rm -rf bin/image
	go run ./deploy/cmd/image -out bin/image -push "$(IMAGE)" $^

$(IMAGE_BINARIES): bin/linux-%/skeg:
	GOOS=linux GOARCH=$* go build -trimpath -buildvcs=auto -ldflags='-s -w' -o $@ ./cmd/skeg

# Builds every release archive into bin/dist, and publishes nothing.
archives:
	goreleaser release --snapshot --clean

vulncheck:
	@deploy/vulncheck
