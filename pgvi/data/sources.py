"""Where each public file is downloaded from, pinned to a commit, and the hash it must have."""
# ruff: noqa: E501

from typing import NamedTuple


class Source(NamedTuple):
    url: str
    digest: str  # "sha256:..." or, where only that is published, git's "blob:..."


def _folder(
    repository: str, commit: str, folder: str, digests: dict[str, str]
) -> dict[str, Source]:
    base = f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}".rstrip("/")
    return {
        name: Source(f"{base}/{_REMOTE_NAMES.get(name, name.split('/')[-1])}", digest)
        for name, digest in digests.items()
    }


_REMOTE_NAMES = {"sequences/Occupancy_Estimation.csv": "Occupancy_Estimation_CO2_Slope.csv"}

SOURCES = {
    **_folder(
        "KKimura360/MLC_toolbox",
        "e7987792cc26a81028395a0761b65b2bc89364bd",
        "dataset/matfile",
        {
            "multilabel/corel5k.mat": "sha256:04e44f8079103bf8486d7060493ed000769e2411e8f723f97252fcb275736fc3",
            "multilabel/corel16k1.mat": "sha256:2412babc3b217db8e00aaaa15942c4afdfb3f4e1a3da447d5cdaa893f6f32eb7",
            "multilabel/rcv1s1.mat": "sha256:b2ee886a52fc33753a246afd5025e5e1bc91be8bc95533798e9abf87974f8495",
        },
    ),
    **_folder(
        "fangyan1221/partial-multi-label-learning",
        "6d93795c88c104c5b0cb50bcb6e2f2515c1fbe4f",
        "PML%20real-world%20datasets",
        {
            "multilabel/YeastBP.mat": "sha256:b70add8402d72038123407fb8f0f05f9c5344a182769143856283f821c8bf97e",
            "multilabel/YeastCC.mat": "sha256:8df70196c615551b39bcd819b3a3d099e2a40e9dfcf2ca5cb13271c3dbad23bf",
            "multilabel/YeastMF.mat": "sha256:bd42e51ec848d847ef00d27574982c8ebc0f516246c68c6952d3ddf9424f02a7",
            "multilabel/music_emotion.mat": "blob:358b403469fc683a459a40425dfde3de57689781",
            "multilabel/music_style.mat": "blob:fddd5c39c6da308bb5df8b3bdd48c59c49e2316f",
        },
    ),
    **_folder(
        "Tnorm/nmf-based-label-space-factorization",
        "cbbfaba86b19f03470d3158287d6577ff02ef75a",
        "Datasets",
        {
            "multilabel/lear_DenseHue__espgame.mat": "sha256:e94d121e89ca855dbaf528efc1173c7b5254c497eee62641e1634338090b8f63",
            "multilabel/lear_DenseHue__iaprtc12.mat": "sha256:84e2e2e4e8a68cea119987d5b486cfcc244db51b07159fa93d5f517f42795887",
        },
    ),
    **_folder(
        "zhenzhenSun-FZU/PML-WFGALC",
        "79423591a2d0c7ceef866150cf52892fff2c3445",
        "data/mirflickr",
        {
            "mirflickr/data.mat": "sha256:a50f821e3d21e2bb7fda76bbb321f8a274152772b53bc3ff052a16c6b0f9ae3a",
            "mirflickr/partial_labels.mat": "sha256:853b93629d00aa1fb525744b07bcb194320a96411f6df8ef1fd4039a9b41f0ae",
            "mirflickr/target.mat": "sha256:b97ff427217d5815829e071f85c960f1c183db0ee1c885b701878ff12bf177d0",
        },
    ),
    **_folder(
        "katymq/Semi-supervised-TMM",
        "036dac1b36aa3350e6e802cfe6096f2c8b1ca548",
        "Data/data_mlsp_semi",
        {
            "shapes/x2.png": "sha256:7a950ca35009b1b0f165b24f33e6f2316bbe9c3026d74f219d44142f61afa3e5",
            "shapes/y2.png": "sha256:e35c912b1e3e95fbeb5e65ba82de00f232a3fd2b89dc103d55df8d2d73ae1834",
            "shapes/x5.png": "sha256:a30c1df3371c42adc38893bad0317ed36495bde1626bd6e43d09e81942d2c035",
            "shapes/y5.png": "sha256:fe59c9a6e4b4a40b32e9c0301decf25bdf55c708acb735cd9980682847f06894",
            "shapes/y_miss_40.npy": "sha256:c16c98a1a22427b16edf1a3e8da395b7e59c7d68c120d02b941d4a2cc4ee4e33",
            "shapes/y_miss_60.npy": "sha256:6d0e1980754d6f59dfe4779cd3b609099dce9224359cb0642e0423224bd0fbbd",
        },
    ),
    **_folder(
        "reddevil0623/MPEG-7_analysis",
        "953b2b3c917d80ba77bf3e92f84363031f4194ab",
        "",
        {
            "silhouettes/camel-1.gif": "sha256:f7f04a3a0788d2dd06469e1f46a7bd3d38e02fa7b4bd1173bff922ec67b5e0a7",
            "silhouettes/camel-10.gif": "sha256:08071ef567df7adc1130e417bc0fc4fe2c3b270b09935e0f93c68efb1bb22187",
            "silhouettes/camel-11.gif": "sha256:0a2791979b7b1407c2eea5f93141f37826adc1d8b11c388a2dd9d271e5ff3c61",
            "silhouettes/butterfly-1.gif": "sha256:13b0c760165e529f9fa4d787b245855f0dec6b765122190e60c22a87c30e0393",
        },
    ),
    **_folder(
        "HGangloff/deep_hidden_markov_models",
        "ac385095ce1de4b02d07f8bd0279f84710ff3585",
        "test_images/cattles256",
        {
            "silhouettes/cattle01.bmp": "sha256:6124e03e738208c832bea93c9d558745a558c51e8cfddaaf6eb0d8c4c63789c0",
            "silhouettes/cattle07.bmp": "sha256:ed05b203696a458b0fb63b246d5efd7265d0a94bbe7f80663b2615b35e3cc333",
            "silhouettes/cattle13.bmp": "sha256:3ef6e56802df13cf067832d42e07b7a9cf7cf701be15436f0d253b4d55a7d75e",
        },
    ),
    **_folder(
        "anas337/Human-Activity-Recognition-Using-Smartphones.github.io",
        "df9773951f723fa944ac05e92eefb0a03b0c45f1",
        "Data/Original-Data/HAPT-Dataset/Raw-Data",
        {
            "hapt/acc_exp01_user01.txt": "sha256:75b2be56e5aaf0476cf7ecb6c53cc48093dafb490f98ec6f5ae21b466a32f97c",
            "hapt/acc_exp02_user01.txt": "sha256:4d2d252ae1749e49148516fdb8fbc858ca475cbed3e8e4530dd078ca93e08b20",
            "hapt/gyro_exp01_user01.txt": "sha256:e3d203af14d765b110a4cdeb37b96c75ab709d576526a4ab91053099dc5ee4dd",
            "hapt/gyro_exp02_user01.txt": "sha256:e4527e33fd5e403c8e632585fd640b19804ab63b6a582e1dc9356363a7ac750f",
            "hapt/labels.txt": "sha256:1949f448935cf0b5f914405b7111c65e7cdc0427ab517710a04ece7d7dec934e",
        },
    ),
    **_folder(
        "anas337/Human-Activity-Recognition-Using-Smartphones.github.io",
        "df9773951f723fa944ac05e92eefb0a03b0c45f1",
        "Data/Original-Data/HAPT-Dataset",
        {
            "hapt/activity_labels.txt": "sha256:3d403977544ab229fccf9a27f4c207c3071a9965350ef09623f251030d6a0911",
        },
    ),
    **_folder(
        "GiorgioPaoletti-Unicam/membership-function-occupancy-estimation",
        "6715d7afa92ea6ffd2e56f9dc932ca498ab379c4",
        "",
        {
            "sequences/Occupancy_Estimation.csv": "sha256:c090ee5c94b61762bfec9d22767864490b51030f98cca030f02822468db25d9c",
        },
    ),
    **_folder(
        "Transcendence-ML-Python/robot-sensor-data-classification-ml",
        "e52136804029a0360eb7a4e6f3dbddf11722debd",
        "",
        {
            "sequences/sensor_readings_24.data": "sha256:d16340156958f2317c63a93418ab9aa7d60ad0d07869c2e5854d6f14a0755317",
        },
    ),
}
