apiVersion: v2
name: berth
description: Servers, cluster placement, global load balancing, MySQL and RabbitMQ for your own sites
version: 0.1.0
kubeVersion: ">=1.30.0-0"
