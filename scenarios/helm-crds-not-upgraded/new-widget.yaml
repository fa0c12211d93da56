apiVersion: example.io/v2
kind: Widget
metadata: {name: new}
