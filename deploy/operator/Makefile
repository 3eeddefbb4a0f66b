IMG ?= controller:latest
CONTAINER_TOOL ?= docker
CONFIG ?= config/default
CLUSTER_OPERATOR_NAME ?= reconcile-kube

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
	if kubectl api-resources --output name | grep -qx clusteroperators.config.openshift.io; then \
	  kubectl delete clusteroperators.config.openshift.io --selector reconcile.kube/module=cluster_operator_status \
	    --field-selector metadata.name=$(CLUSTER_OPERATOR_NAME); \
	fi
