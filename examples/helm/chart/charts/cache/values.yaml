image: example.com/cache:1
