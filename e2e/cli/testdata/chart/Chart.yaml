apiVersion: v2
name: web
description: A chart with a hook and no scheduling values.
version: 1.0.0
