apiVersion: v2
name: part
version: 0.1.0
