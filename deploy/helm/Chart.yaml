apiVersion: v2
name: recapito
description: Recapito's API and workers, on your own PostgreSQL and Redis.
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
