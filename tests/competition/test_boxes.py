import json

import numpy as np
import pytest
from PIL import Image

from foldwise.errors import UserError
from foldwise.images.decode import decode

BOX = [0.1, 0.2, 0.5, 0.8]  # x 10 to 50 and y 10 to 40, on 100 by 50


def sloth(name, x=10, y=10, width=40, height=30):
    return {"filename": name, "annotations": [{"class": "rect", "x": x, "y": y, "width": width, "height": height}]}


def coco(bbox, width, height):
    images = [{"id": at, "file_name": f"{at}.jpg", "width": width, "height": height} for at in (1, 2)]
    return json.dumps({"images": images, "annotations": [{"image_id": 1, "bbox": bbox}]})


def voc(objects):
    return f"<annotation><filename>old.jpg</filename><size><width>0</width></size>{objects}</annotation>"


FORMATS = {
    "sloth": {"a_labels.json": json.dumps([sloth("../data/train/a/1.jpg"), {"filename": "2.jpg", "annotations": []}])},
    "coco": {"train/_annotations.coco.json": coco([10, 10, 40, 30], 100, 50)},
    "coco of larger originals": {"instances.json": coco([100, 100, 400, 300], 1000, 500)},
    "yolo": {"labels/1.txt": "0 0.3 0.5 0.4 0.6\n", "labels/2.txt": "", "labels/classes.txt": "fish\n"},
    "yolo polygon": {"train/a/1.txt": "0 0.1 0.2 0.5 0.3 0.2 0.8\n", "train/a/2.txt": "\n"},
    "voc": {
        "xml/1.xml": voc(
            "<object><bndbox><xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>40</ymax></bndbox></object>"
        ),
        "xml/2.xml": voc(""),
    },
    "csv corners": {
        "boxes.csv": "filename,width,height,xmin,ymin,xmax,ymax\n1.jpg,200,100,20,20,100,80\n2.jpg,,,,,,\n"
    },
    "csv extent": {"boxes.csv": "Image;X;Y;Width;Height\n1;10,0;10,0;40,0;30,0\n2;;;;\n"},
    "csv fractions": {"boxes.csv": "id,x_center,y_center,w,h\n1,0.3,0.5,0.4,0.6\n2,,,,\n"},
    "csv list": {"boxes.csv": 'image_id,bbox\n1,"[10.0, 10.0, 40.0, 30.0]"\n2,[]\n'},
    "csv dragged backwards": {"boxes.csv": "id,x,y,w,h\n1,50,40,-40,-30\n2,,,,\n"},
}


@pytest.fixture(autouse=True)
def images(root):
    for name in ("a/1", "a/2", "b/3"):
        (root / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (100, 50)).save(root / f"train/{name}.jpg")


def corners(competition):
    return competition.boxes[["x0", "y0", "x1", "y1"]].to_numpy()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_box(name, put, read):
    for path, text in FORMATS[name].items():
        put(path, text=text)
    competition = read()
    assert list(competition.boxes.id) == ["1.jpg"]
    np.testing.assert_allclose(corners(competition), [BOX])
    assert competition.annotated == {"1.jpg", "2.jpg"}
    assert read(boxes="none").boxes.empty


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("frame", ["stored, declared", "stored, too wide for upright", "upright, declared", "upright"])
def test_boxes_follow_exif_rotation(orientation, frame, root, put, read):
    image = Image.new("L", (100, 50))
    image.paste(255, (60, 5, 90, 25))
    exif = Image.Exif()
    exif[274] = orientation
    image.save(root / "train/a/1.jpg", "PNG", exif=exif)
    x0, y0, x1, y1 = Image.fromarray(decode(root / "train/a/1.jpg")).getbbox()
    box, size = ([60, 5, 30, 20], (100, 50)) if "stored" in frame else ([x0, y0, x1 - x0, y1 - y0], (50, 100))
    put("boxes.json", text=coco(box, *size) if "declared" in frame else json.dumps([sloth("1.jpg", *box)]))
    np.testing.assert_allclose(corners(read()), [[x0 / 50, y0 / 100, x1 / 50, y1 / 100]])


def test_coordinates_are_not_taken_for_labels(put, read):
    put("train_boxes.csv", text="id,x,y,w,h\n1,10,10,40,30\n2,11,12,41,31\n")
    assert (read().classes, len(read().boxes)) == (("a", "b"), 2)


def test_file_name_tells_which_class_folder_is_meant(put, read):
    put("train/b/1.jpg")
    put("b_labels.json", text=json.dumps([sloth("1.jpg")]))
    assert list(read().boxes.id) == ["b/1.jpg"]


def test_boxes_of_test_images_and_points_are_not_used(put, read):
    put("test/1.txt", text="0 0.5 0.5 0.1 0.1")
    put("heads.json", text=json.dumps([{"filename": "2.jpg", "annotations": [{"class": "point", "x": 1, "y": 2}]}]))
    assert (len(read().boxes), read().annotated) == (0, frozenset())


def test_boxes_are_clipped_and_many_outside_stop_the_run(put, read):
    put("boxes.json", text=json.dumps([sloth("1.jpg", x=80), sloth("2.jpg", x=500)]))
    np.testing.assert_allclose(corners(read()), [[0.8, 0.2, 1, 0.8]])
    assert read().annotated == {"1.jpg"}
    put("boxes.json", text=json.dumps([sloth("1.jpg", x=500 + at) for at in range(4)]))
    with pytest.raises(UserError, match="outside their images"):
        read()


def test_damaged_image_loses_only_its_own_boxes(put, read):
    put("train/a/2.jpg", text="")
    put("boxes.json", text=json.dumps([sloth("1.jpg"), sloth("2.jpg")]))
    assert list(read().boxes.id) == ["1.jpg"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("boxes.json", '[{"filename": '), ("1.xml", "<annotation>"), ("boxes.csv", "id,x,y,w,h\n1,ten,1,1,1\n")],
)
def test_broken_annotations_are_named(name, text, put, read):
    put(name, text=text)
    with pytest.raises(UserError, match=f"{name}.*--boxes none"):
        read()


def test_flag_that_finds_no_box_is_an_error(put, read):
    put("notes.json", text="{}")
    with pytest.raises(UserError, match="has no Sloth"):
        read(boxes="notes.json")
