apiVersion: v2
name: palette
version: 0.1.0
