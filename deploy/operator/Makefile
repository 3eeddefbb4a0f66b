IMG ?= controller:latest
CONTAINER_TOOL ?= docker
CONFIG ?= config/default

.PHONY: docker-build docker-push manifests install deploy undeploy

docker-build:
	$(CONTAINER_TOOL) build --file Dockerfile --tag $(IMG) ../..

docker-push:
	$(CONTAINER_TOOL) push $(IMG)

manifests:
	@kubectl kustomize $(CONFIG) | sed 's|image: controller:latest|image: $(IMG)|'

install:
	kubectl apply --kustomize config/crd

deploy:
	$(MAKE) --silent manifests | kubectl apply --filename -

# Deleting the CRDs deletes every resource, and their finalizers need the operator. So it goes last.
undeploy:
	kubectl delete --ignore-not-found --kustomize config/crd
	kubectl delete --ignore-not-found --kustomize $(CONFIG)
