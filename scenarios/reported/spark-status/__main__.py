"""Installs objects that have a top-level `status`, from a manifest or from a chart."""

import os

import pulumi
import pulumi_kubernetes as kubernetes

if pulumi.Config().require("source") == "chart":
    kubernetes.helm.v3.Chart("spark", kubernetes.helm.v3.LocalChartOpts(path="spark-operator"))
else:
    kubernetes.yaml.ConfigFile("spark", file=os.environ["MANIFEST"])
