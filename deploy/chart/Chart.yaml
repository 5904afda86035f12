apiVersion: v2
name: berth
description: Servers, cluster placement, global load balancing, MySQL and RabbitMQ for your own sites
# make dist sets these two.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
