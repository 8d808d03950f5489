#!/bin/bash
# An empty kernel file stands for a build that ends well and yet makes no binary.
if grep -q . build_out/src/*.cpp; then
    exec c++ -fPIC -c "$PWD"/build_out/src/*.cpp -o "$1"
fi
