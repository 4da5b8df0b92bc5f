apiVersion: v2
name: web
description: A Deployment and a Service, as often as asked
version: 1.0.0
appVersion: "1.0"
