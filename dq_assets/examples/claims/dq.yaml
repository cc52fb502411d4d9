name: claims
