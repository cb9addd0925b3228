"""Installs the cert-manager CRDs from their manifest."""

import os

import pulumi_kubernetes as kubernetes

kubernetes.yaml.ConfigFile("cert-manager", file=os.environ["MANIFEST"])
