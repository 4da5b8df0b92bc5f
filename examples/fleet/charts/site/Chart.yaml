apiVersion: v2
name: site
description: A web server whose page says where it runs.
version: 0.1.0
