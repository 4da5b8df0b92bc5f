replicas: 1
colour: blue
