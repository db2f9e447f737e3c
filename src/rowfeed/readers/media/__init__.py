"""`read_images` and `read_audio`: find the container, and open its table with `image=` or `audio=`."""
