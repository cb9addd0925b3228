// Makes a namespace in an EKS cluster, through the provider that the cluster offers.
"use strict";

const eks = require("@pulumi/eks");
const kubernetes = require("@pulumi/kubernetes");
const pulumi = require("@pulumi/pulumi");

const cluster = new eks.Cluster("main");
const parent = new pulumi.Config().requireBoolean("childOfCluster") ? cluster : undefined;

new kubernetes.core.v1.Namespace("apps", {}, { provider: cluster.provider, parent });
