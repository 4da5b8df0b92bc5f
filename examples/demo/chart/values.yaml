image: example.com/guestbook:1.0
replicas: 1
greeting: Hello
password: "" # Empty draws a random one.
