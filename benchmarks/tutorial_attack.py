"""Baseline: the attack tutorial's procedure, 500 eager Adam steps, faults included.

Written from the tutorial's description, on the stock Keras ResNet50. Its weights are random
unless `--imagenet` is given, which needs Keras's download; the time does not depend on them.
"""

import argparse
from pathlib import Path

import cv2
import keras
import tensorflow as tf
from keras.applications.resnet50 import ResNet50, preprocess_input


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--imagenet", action="store_true")
    args = parser.parse_args()

    photo = cv2.imread(str(Path(__file__).parents[1] / "pig.jpg"))
    base = tf.constant(cv2.resize(photo[..., ::-1], (224, 224))[None], tf.float32)
    model = ResNet50(weights="imagenet" if args.imagenet else None)
    delta = tf.Variable(tf.zeros_like(base))
    optimizer = keras.optimizers.Adam(5e-3)
    entropy = keras.losses.SparseCategoricalCrossentropy()

    for _ in range(500):
        with tf.GradientTape() as tape:
            guess = model(preprocess_input(base + delta), training=False)
            loss = entropy(tf.constant([189]), guess) - entropy(tf.constant([341]), guess)
        optimizer.apply_gradients([(tape.gradient(loss, delta), delta)])
        delta.assign_add(tf.clip_by_value(delta, -2 / 255, 2 / 255))

    adversary = tf.clip_by_value(base + delta, 0, 255).numpy()[0].astype("uint8")
    cv2.imwrite(args.output, adversary[..., ::-1])
    print("class:", model.predict(preprocess_input(base + delta), verbose=0).argmax())


if __name__ == "__main__":
    main()
