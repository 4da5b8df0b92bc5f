apiVersion: v2
name: guestbook
description: A small chart for skeg's demo. The sandbox runs no containers, so its image is never pulled.
version: 1.0.0
